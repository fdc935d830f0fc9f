"""Language detection and sentiment scoring of headlines."""

import os

# ONNX Runtime and huggingface_hub send telemetry unless these are set before their import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
