"""The one step that every command goes through: forecast this panel."""
