"""Pictures of messages, and the live page that shows them."""
