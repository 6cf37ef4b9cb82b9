version: 1
include: [.tool-versions]
hide:
  - '*.pem'
  - config/production.yml
folders:
  ~/src/shop:
    include:
      - .env.test
      - fixtures/
  /gone/for/good:
    hide: [notes]
