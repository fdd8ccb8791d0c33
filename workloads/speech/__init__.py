"""What the Conformer and DeepSpeech share: settings, the front end, layers and metrics."""
