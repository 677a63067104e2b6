apiVersion: 1
providers:
  - name: Streamwood
    type: file
    options:
      path: /etc/grafana/dashboards
