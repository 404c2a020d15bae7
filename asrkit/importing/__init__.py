"""Corpora as people bring them: manifests, folders of audio and archives."""
