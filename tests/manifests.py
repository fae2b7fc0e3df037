"""Editing a saved file, for the tests of what is refused."""

import hashlib
import json

import h5py
import numpy as np


def rewrite(path, change):
    """Edit the manifest as somebody would who knows the format, checksum and all."""
    with h5py.File(path, "r+") as file:
        manifest = json.loads(file["manifest"][...].tobytes())
        change(manifest)
        del file["manifest"]
        file["manifest"] = np.frombuffer(text := json.dumps(manifest).encode(), np.uint8)
        file.attrs["manifest_sha256"] = np.bytes_(hashlib.sha256(text).hexdigest())
