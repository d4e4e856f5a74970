"""The heads that read a text's embedding, or those of a pair."""

from collections.abc import Sequence

from keras import ops

from bert_tf.modeling import pooling
from bert_tf.modeling.config import EncoderConfig
from bert_tf.modeling.dropout import Seed, fold
from bert_tf.modeling.layers import Dense
from bert_tf.modeling.network import LinearClassifier
from bert_tf.modeling.tokens import Features, Tensor, TokenLayout

_COSINE_SCALE = 4.0  # As one number among a thousand, it would be lost to the ridge penalty.


class EmbeddingClassifier(LinearClassifier):
    """Logits from an embedding of length 1, as sentence-transformers' Pooling, Normalize and Dense compute them.

    A text in several windows is pooled over the tokens of all of them.
    """

    def __init__(self, config: EncoderConfig, num_outputs: int, modes: Sequence[str], dense: Sequence[tuple[int, str]]):
        super().__init__(config, with_pooler=False)
        self.modes = tuple(modes)
        self.projection = pooling.Projection(config, modes, dense)
        self.classifier = Dense(config, self._head_width(), num_outputs)

    def call(self, features: Features, seed: Seed = None) -> dict[str, Tensor]:
        tokens = TokenLayout.of(features)
        return {"logits": self.classifier(self._embed(tokens, ops.shape(tokens.lengths)[0], seed))}

    def _head_width(self) -> int:
        return self.projection.width

    def _embed(self, tokens: TokenLayout, texts: Tensor, seed: Seed) -> Tensor:
        states = tokens.by_sequence(ops.cast(self.encoder.encode(tokens, fold(seed, 0)), "float32"))
        states = ops.reshape(states, [texts, -1, self.config.hidden_size])  # [texts, windows * L, H]
        mask = ops.reshape(tokens.mask(), [texts, -1])
        return pooling.sentence_vectors(states, mask, self.modes, normalize=True, project=self.projection)


class BiEncoderClassifier(EmbeddingClassifier):
    """Embeds each text of a pair alone, [N, 2, L]. The head is Sentence-BERT's, with the cosine besides."""

    def call(self, features: Features, seed: Seed = None) -> dict[str, Tensor]:
        tokens = TokenLayout.of(features)
        pairs, sides = ops.shape(tokens.lengths)[:2]
        vectors = ops.reshape(self._embed(tokens, pairs * sides, seed), [pairs, 2, self.projection.width])
        first, second = vectors[:, 0], vectors[:, 1]
        cosine = ops.sum(first * second, axis=-1, keepdims=True)
        compared = ops.concatenate([first, second, ops.abs(first - second), _COSINE_SCALE * cosine], axis=-1)
        return {"logits": self.classifier(compared)}

    def _head_width(self) -> int:
        return 3 * self.projection.width + 1
