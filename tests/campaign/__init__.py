"""Random fits, each checked by a judge that shares no code with widemargin."""
