# sheaf submit examples/service.yaml --wait
# Three web servers, and a job that asks each of them. Both need python3: on a cluster,
# give each an image that has it, such as python:3.13-slim.
name: greetings

jobs:
  - name: web
    resources: {cpu: 100m, memory: 128Mi}
    env: {GREETING: hello}
    # On a cluster, leave out --bind.
    command: |
      echo "$GREETING from instance $SHEAF_INSTANCE" > index.html
      exec python3 -m http.server --bind 127.0.0.1 "$SHEAF_PORT_HTTP"
    service:
      instances: 3
      ports: [http]
      ready: {port: http, path: /}
      keep: false # it stops when "ask" has ended
      rollout: {watch: 1s, min_ready: 2}

  - name: ask
    after: [web]
    resources: {cpu: 100m, memory: 128Mi}
    command:
      - python3
      - -c
      - |
        import http.client, os
        for address in os.environ["SHEAF_SERVICE_WEB_HTTP"].split(","):
            connection = http.client.HTTPConnection(address)
            connection.request("GET", "/")
            print(connection.getresponse().read().decode(), end="")
