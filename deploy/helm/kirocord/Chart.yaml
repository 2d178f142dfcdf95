apiVersion: v2
name: kirocord
description: Kiro CLI, or any ACP coding agent, in your team's Discord threads
type: application
version: 0.2.0
appVersion: "0.2.0"
