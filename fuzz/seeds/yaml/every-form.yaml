%YAML 1.2
---
base: &b {password: hunter2, list: [1, ~, "a\u00e9", 'b''c']}
own:
  <<: [*b]
  ? key
  : !!str 012
  text: |+
    hunter2
  folded: >-
    a
    b
  items:
    - - *b
    - a: 1
...
