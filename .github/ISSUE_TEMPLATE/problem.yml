name: Problem
description: An error, a wrong answer, or something slow.
body:
  - type: textarea
    id: problem
    attributes:
      label: What happened
      description: Give the command with its model, what it printed, and what you expected.
    validations:
      required: true
  - type: textarea
    id: doctor
    attributes:
      label: The output of `ouzel doctor`
      description: Paste the whole block, with its backticks. It holds no tokens, keys or proxies.
    validations:
      required: true
  - type: dropdown
    id: cpu
    attributes:
      label: Does it also happen with `--device cpu`?
      options: ["Not tried", "Yes", "No"]
