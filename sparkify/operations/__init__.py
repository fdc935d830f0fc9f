"""The operations that change a lake, each as one transaction."""
