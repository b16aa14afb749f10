"""The embedded engine: llama.cpp's server, run as a child process.

What is exported here runs in the gateway and imports nothing heavy. Downloading, converting and serving
happen in the child (`child`, `library`, `hub`, `convert`, `llama_server`).
"""

from dragoman.providers.engine.embedding import embed_texts
from dragoman.providers.engine.forcing import forced_call
from dragoman.providers.engine.process import Engine
from dragoman.providers.engine.protocol import Endpoint, Post

__all__ = ["Endpoint", "Engine", "Post", "embed_texts", "forced_call"]
