"""Brings an event camera and a frame camera into one pixel grid."""
