"""BERT sentence encoders with an uncased WordPiece vocabulary, such as MiniLM, E5 and BGE."""

from collections.abc import Iterator

from gguf import GGUFWriter, PoolingType, TokenType

from dragoman.providers.engine.convert.checkpoint import Checkpoint, Tensor, require

_EMBEDDINGS = {
    "token_embd.weight": "word_embeddings.weight",
    "position_embd.weight": "position_embeddings.weight",
    "token_types.weight": "token_type_embeddings.weight",
    "token_embd_norm.weight": "LayerNorm.weight",
    "token_embd_norm.bias": "LayerNorm.bias",
}
_LAYER = {
    "attn_q": "attention.self.query",
    "attn_k": "attention.self.key",
    "attn_v": "attention.self.value",
    "attn_output": "attention.output.dense",
    "attn_output_norm": "attention.output.LayerNorm",
    "ffn_up": "intermediate.dense",
    "ffn_down": "output.dense",
    "layer_output_norm": "output.LayerNorm",
}
_POOLING = {"pooling_mode_mean_tokens": PoolingType.MEAN, "pooling_mode_cls_token": PoolingType.CLS}


def describe(checkpoint: Checkpoint, writer: GGUFWriter) -> None:
    config = checkpoint.config
    require(config.get("position_embedding_type", "absolute") == "absolute", "relative positions")
    require(config["hidden_act"] == "gelu", f"the activation {config['hidden_act']}")

    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(_pooling(checkpoint))
    _describe_tokenizer(checkpoint, writer)


def _pooling(checkpoint: Checkpoint) -> PoolingType:
    modules = checkpoint.json("modules.json")
    require(not any(module["type"].endswith("Dense") for module in modules), "a layer after its pooling")
    # sentence-transformers also takes the mean when a model does not say.
    settings = checkpoint.json("1_Pooling/config.json") or {"pooling_mode_mean_tokens": True}
    modes = [name for name, on in settings.items() if name.startswith("pooling_mode") and on]
    require(len(modes) == 1 and modes[0] in _POOLING, "other than mean or CLS pooling")
    return _POOLING[modes[0]]


def _describe_tokenizer(checkpoint: Checkpoint, writer: GGUFWriter) -> None:
    require(checkpoint.tokenizer["model"].get("type") == "WordPiece", "other than a WordPiece vocabulary")
    require(checkpoint.tokenizer["normalizer"].get("lowercase"), "a cased vocabulary")
    tokens, kinds = checkpoint.vocabulary()
    writer.add_tokenizer_model("bert")
    writer.add_token_list([_respell(token, kind) for token, kind in zip(tokens, kinds, strict=True)])
    writer.add_token_types(kinds)
    writer.add_token_type_count(checkpoint.config["type_vocab_size"])
    writer.add_bos_token_id(tokens.index("[CLS]"))
    writer.add_sep_token_id(tokens.index("[SEP]"))
    writer.add_unk_token_id(tokens.index("[UNK]"))
    writer.add_pad_token_id(tokens.index("[PAD]"))
    writer.add_mask_token_id(tokens.index("[MASK]"))


def _respell(token: str, kind: TokenType) -> str:
    """WordPiece marks the pieces that continue a word; llama.cpp marks those that start one."""
    if kind != TokenType.NORMAL:
        return token
    return token[2:] if token.startswith("##") else f"\u2581{token}"


def tensors(checkpoint: Checkpoint) -> Iterator[tuple[str, Tensor]]:
    for ours, theirs in _EMBEDDINGS.items():
        yield ours, checkpoint.tensor(f"embeddings.{theirs}")
    for layer in range(checkpoint.config["num_hidden_layers"]):
        for ours, theirs in _LAYER.items():
            for part in ("weight", "bias"):
                yield (
                    f"blk.{layer}.{ours}.{part}",
                    checkpoint.tensor(f"encoder.layer.{layer}.{theirs}.{part}"),
                )
