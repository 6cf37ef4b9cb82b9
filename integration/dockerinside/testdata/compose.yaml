name: pair
services:
  web:
    image: small
    init: true
    command: [perl, -e, "${SERVER}"]
    healthcheck:
      test: [CMD, bash, -c, "cat </dev/tcp/127.0.0.1/80"]
      interval: 100ms
      retries: 600
  client:
    image: small
    command: [bash, -c, "cat </dev/tcp/web/80"]
    depends_on:
      web: {condition: service_healthy}
