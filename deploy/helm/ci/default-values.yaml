settings: {threshold: 500ms}
