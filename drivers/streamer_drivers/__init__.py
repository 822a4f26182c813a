"""The cameras, file readers and simulators that come with streamer, by sensor family."""
