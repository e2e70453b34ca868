apiVersion: v2
name: volgrow
description: Grows volumes online and reports their measured size on the claim
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
