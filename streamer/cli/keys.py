"""`streamer keys`"""

from pathlib import Path


def keys(folder: Path = Path("keys"), /, *subscribers: str) -> None:
    """Make the keys that --keys takes. Those that exist are kept.

    Args:
        folder: Where to keep them: keys.
        subscribers: A name for each that may connect. By default one, called subscriber.
    """
    from streamer.transport.keys import PUBLISHER, create_keys

    made = create_keys(folder, subscribers or ["subscriber"])
    print(f"Made keys in {folder} for: {', '.join(made) or 'nobody new'}.")
    print(f"The publisher needs {PUBLISHER}.key_secret, and each subscriber's NAME.key.")
    print(f"A subscriber needs {PUBLISHER}.key, and its own NAME.key_secret.")
