"""Methods that adapt a trained model to a target sensor, by the name that `--method` takes."""

from collections.abc import Callable

from tacverse_baselines.config import MethodName
from tacverse_baselines.methods.auto import adapt_automatically
from tacverse_baselines.methods.context import AdaptationContext
from tacverse_baselines.methods.finetune import finetune_model

METHODS: dict[MethodName, Callable[[AdaptationContext], None]] = {
    "auto": adapt_automatically,
    "finetune": finetune_model,
}
