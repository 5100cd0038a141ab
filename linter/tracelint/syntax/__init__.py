"""Text to AST with spans: the Lark parsers and the block decoder."""
