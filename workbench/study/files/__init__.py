"""The file format of saved studies, policies and cached fits. See docs/file-format.md."""
