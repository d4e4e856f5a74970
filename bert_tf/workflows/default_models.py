"""With no --init_checkpoint: a model that suits the task and the texts' language, and trains well on a CPU."""

import collections
import functools
import heapq
import random
from collections.abc import Collection, Iterable
from typing import Any

from py3langid import langid

from bert_tf import console
from bert_tf.config.options import Choice
from bert_tf.config.runs import FineTuningConfig
from bert_tf.data import reading
from bert_tf.data.reader import Reader
from bert_tf.workflows import recipe
from bert_tf.workflows.prediction import AnyFamily
from bert_tf.workflows.workspace import Workspace

_MINILM = "sentence-transformers/all-MiniLM-L6-v2", "is quick, and was trained to embed whole texts"
_MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "embeds texts of 50 languages"
_DISTILBERT = "distilbert/distilbert-base-cased", "tells capitals apart, at half of BERT's cost"
_MULTILINGUAL_DISTILBERT = "distilbert/distilbert-base-multilingual-cased", "knows the words of 104 languages"
_DISTILBERT_SQUAD = "distilbert/distilbert-base-cased-distilled-squad", "has learnt from SQuAD to find answers"

# For English, and for other languages.
_FOR_WHOLE_TEXTS = _MINILM, _MULTILINGUAL_MINILM
_BY_FAMILY = {
    "tagging": (_DISTILBERT, _MULTILINGUAL_DISTILBERT),
    "coreference": (_DISTILBERT, _MULTILINGUAL_DISTILBERT),
    "question_answering": (_DISTILBERT_SQUAD, _MULTILINGUAL_DISTILBERT),
}

_TEXTS, _CHARACTERS = 300, 500  # So many are judged, each by its start.
_LEAST_CONFIDENCE = 0.5
_NO_LANGUAGE = ("und", "zxx")  # Too short to tell; numbers, codes and markup.
_LEAST_ENGLISH = 0.9  # Of terse English, such as tweets, about 3% is taken for something else.


def choose(workspace: Workspace, family: AnyFamily, reader: Reader[Any], stages: Collection[str]) -> FineTuningConfig:
    """The config, with a model to train. How small a distilled one may be is the user's to say."""
    config = recipe.config_of(workspace)
    if "train" not in stages or config.model.is_given or config.model.vocab_file or config.distillation.is_on:
        return config
    with console.muted():  # All is read, so that a fault in it is found before the download.
        data = reading.read(reader, stages, {}, config.resolve(family.settings_class), config.skip_bad_rows)
        family.implied_settings(data.settings, config)
    return workspace.record([suited(family.name, (each.text for each in reader.summaries(data.sample(_TEXTS))))])


def suited(family: str, texts: Iterable[str]) -> Choice:
    for_english, for_others = _BY_FAMILY.get(family, _FOR_WHOLE_TEXTS)
    counts = _languages(texts)
    if counts["en"] > _LEAST_ENGLISH * counts.total():
        (name, merit), language = for_english, "English"
    else:
        shares = ", ".join(f"{language} {count / counts.total():.0%}" for language, count in counts.most_common(3))
        (name, merit), language = for_others, shares or "unclear"
    return Choice("init_checkpoint", name, f"The texts' language is {language}, and this model {merit}.")


def main_language(texts: Iterable[str]) -> str:
    """Its ISO 639-1 code, or "und"."""
    return max((counts := _languages(texts)), key=counts.__getitem__, default=_NO_LANGUAGE[0])


def _languages(texts: Iterable[str]) -> collections.Counter[str]:
    """Of a sample from all over, as files are often sorted by language. The texts may be a stream."""
    generator = random.Random(0)
    sample = heapq.nsmallest(_TEXTS, (text[:_CHARACTERS] for text in texts), key=lambda _: generator.random())
    found = (_identifier().classify(text)[0] for text in sample)
    return collections.Counter(language for language in found if language not in _NO_LANGUAGE)


@functools.cache
def _identifier() -> langid.LanguageIdentifier:
    identifier = langid.LanguageIdentifier.from_model_file(
        langid.MODEL_FILE, norm_probs=True, min_confidence=_LEAST_CONFIDENCE
    )
    # Terse English is often taken for Nigerian Pidgin.
    identifier.set_languages(set(identifier.labels) - {"pcm"})
    return identifier
