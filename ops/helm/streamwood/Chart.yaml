apiVersion: v2
name: streamwood
description: The workers of one Streamwood model
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
