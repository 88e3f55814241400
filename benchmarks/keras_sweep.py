"""The sweep in Keras 3 on TensorFlow, under a given precision policy.

It leaves out augmentation, which favours it. Otherwise it does the work of plain_lightning.py.
"""

import itertools
import json
import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers
from sklearn.model_selection import train_test_split


def network(activation):
    def unit(filters, kernel, activated=True):
        conv = layers.Conv2D(
            filters,
            kernel,
            padding="same" if kernel == 3 else "valid",
            kernel_initializer="he_uniform",
            kernel_regularizer=keras.regularizers.L2(1e-4),
        )
        function = layers.PReLU() if activation == "prelu" else layers.Activation(activation)
        return [conv, layers.BatchNormalization(), *[function] * activated]

    stack = [keras.Input((32, 32, 3)), *unit(32, 3), *unit(32, 3), layers.MaxPool2D()]
    stack += [*unit(64, 3), *unit(64, 3), layers.MaxPool2D(), *unit(64, 3), layers.MaxPool2D()]
    stack += [*unit(512, 4), layers.Dropout(0.5), *unit(512, 1), layers.Dropout(0.5)]
    return keras.Sequential([*stack, *unit(100, 1, False), layers.Flatten(dtype="float32")])


def main(path, activations, epochs, seeds, policy):
    keras.mixed_precision.set_global_policy(policy)
    data = np.load(path)
    images, labels = data["x_train"].astype("float32") / 255, data["y_train"]
    x_train, x_val, y_train, y_val = train_test_split(
        images, labels, test_size=0.1, stratify=labels, random_state=42
    )
    test = data["x_test"].astype("float32") / 255, data["y_test"]
    splits = {"train": (x_train, y_train), "val": (x_val, y_val), "test": test}
    for activation, seed in itertools.product(activations.split(","), range(int(seeds))):
        keras.utils.set_random_seed(seed)
        model = network(activation)
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(1e-4), loss, metrics=["accuracy"])
        model.fit(x_train, y_train, 64, int(epochs), verbose=0, validation_data=splits["val"])
        scores = {
            f"{name}_acc": model.evaluate(*split, batch_size=64, verbose=0)[1]
            for name, split in splits.items()
        }
        with Path("scores.jsonl").open("a") as file:
            print(json.dumps({"activation": activation, **scores}), file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
