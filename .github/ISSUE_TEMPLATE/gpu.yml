name: GPU report
description: How Ouzel does on your GPU. A report that all is well helps too.
title: "GPU report: "
body:
  - type: textarea
    id: doctor
    attributes:
      label: The output of `ouzel doctor`
      description: >-
        Close other programs first, since it races the GPU against the CPU. Paste the whole block,
        with its backticks. It holds no tokens, keys or proxies.
    validations:
      required: true
  - type: textarea
    id: bench
    attributes:
      label: Speeds with a real model
      description: >-
        If you have the time, run `ouzel bench MODEL --prompt-tokens 2048`, and then the same with
        `--device cpu`.
      render: text
  - type: textarea
    id: remarks
    attributes:
      label: Anything else
      description: Such as a line that begins "computing on the CPU".
