"""Small chat templates, each with the quirks of a family's own."""

from tests import tiny

# One system message, which leads; a user is required; reasoning lasts until the user's next turn.
QWEN = """
{%- set users = namespace(last=-1) -%}
{%- for m in messages if m.role != 'system' or m != messages[0] -%}
  {%- if m.role not in ('user', 'assistant', 'tool') %}{{ raise_exception('Bad role') }}{% endif -%}
{%- endfor -%}
{%- for m in messages %}{% if m.role == 'user' %}{% set users.last = loop.index %}{% endif -%}
{%- endfor -%}
{%- if users.last < 0 %}{{ raise_exception('Nobody asks') }}{% endif -%}
{%- if tools %}<|im_start|>system: {{ tools | tojson }}<|im_end|>{% endif -%}
{%- for m in messages -%}
  {%- if m.role == 'tool' %}<|im_start|>user: <tool_response>{{ m.content }}
  {%- else %}<|im_start|>{{ m.role }}: {% if m.role == 'assistant' and loop.index > users.last -%}
    <think>{{ m.reasoning_content or '' }}</think>{% endif %}{{ m.content.split('</think>')[-1] }}
  {%- endif -%}
  {%- for c in m.tool_calls %}<tool_call>{{ c.function.name }}
    {%- for key, value in c.function.arguments.items() %} {{ key }}={{ value }}{% endfor -%}
  </tool_call>{% endfor %}<|im_end|>
{%- endfor -%}
{%- if add_generation_prompt %}<|im_start|>assistant: <think>
  {%- if enable_thinking is false %}</think>{% endif %}{% endif -%}
"""

# One type for each value; results sit in the calling turn, and its text after them closes it.
GEMMA = """
{%- macro shape(s) %}{{ s.type.upper() }} {{ s.description }}(
  {%- if s.type == 'object' %}{% for name, inner in s.properties.items()
    if name not in ('type', 'description') %}{{ name }}:{{ shape(inner) }}{% endfor -%}
  {%- elif 'items' in s %}{{ shape(s['items']) }}{% endif %}){% endmacro -%}
{{ bos_token }}
{%- if tools %}<|turn>system{{ '\\n' }}{% for t in tools %}{{ t.function.name }}
  {{- t.function.description }}{{ shape(t.function.parameters) if t.function.parameters }}
{%- endfor %}<turn|>{{ '\\n' }}{% endif -%}
{%- for m in messages %}<|turn>{{ 'model' if m.role == 'assistant' else m.role }}{{ '\\n' }}
  {%- for c in m.tool_calls -%}
    <|tool_call>call:{{ c.function.name }}{{ c.function.arguments | tojson }}<tool_call|>
  {%- endfor -%}
  {%- for r in m.tool_responses -%}
    <|tool_response>{{ r.name }}={{ r.response }}<tool_response|>
  {%- endfor %}{{ m.content }}
  {%- if m.content or not m.tool_responses %}<turn|>{{ '\\n' }}{% endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}
  {%- if not messages[-1].tool_responses %}<|turn>model{{ '\\n' }}{% endif -%}
  {%- if not enable_thinking %}<|channel><channel|>{% endif -%}
{%- endif -%}
"""

# Tools but no calls, which only the default system text explains.
GRANITE = """
{%- if messages[0].role != 'system' -%}
  <|role|>system<|text|>Help.{{ ' Call with <|tool_call|>.' if tools }}<|end|>
{%- endif -%}
{%- for m in messages -%}
  {%- if tools and loop.index0 == (messages[0].role == 'system') | int -%}
    <|role|>tools<|text|>{{ tools | tojson }}<|end|>
  {%- endif -%}
  <|role|>{{ m.role }}<|text|>{{ m.content }}<|end|>
{%- endfor -%}
{%- if add_generation_prompt %}<|role|>assistant<|text|>{% endif -%}
"""

PLAIN = tiny.TEMPLATE

# Only the user and the assistant, by turns.
STRICT = (
    "{% for m in messages %}{% if m.role != loop.cycle('user', 'assistant') %}"
    "{{ raise_exception('Take turns') }}{% endif %}{% endfor %}" + PLAIN
)

# No special token opens a turn, and other roles are dropped.
UNMARKED = (
    "{% for m in messages if m.role in ('user', 'assistant') %}"
    "{{ m.role }}: {{ m.content }}<|end|>{% endfor %}assistant:"
)
