"""An app and settings that add to the demo site what the live tests of the protocol need."""
