# One workspace's address, for browsers that watch several. Replace WORKSPACE and the domain, and apply it beside kubernetes.yaml.
# Your ingress controller must pass WebSockets, and leave idle connections open.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: harness
spec:
  tls:
    - hosts: [WORKSPACE.harness.example.com]
      secretName: harness-tls
  rules:
    # A name for each workspace, not a path: pages of one origin can read each other's tokens.
    - host: WORKSPACE.harness.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: harness
                port:
                  name: http
