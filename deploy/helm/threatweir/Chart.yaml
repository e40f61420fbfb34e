apiVersion: v2
name: threatweir
description: "Threat-intelligence ingestion: everything lands once, and what could not be fetched is on record."
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.27.0-0"
