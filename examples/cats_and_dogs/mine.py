from torch import nn


def net(in_channels, num_classes, activation, pooling, width=16):
    layers = []
    for channels in (width, 2 * width, 4 * width):
        conv = nn.Conv2d(in_channels, channels, 3, padding=1)
        layers += [conv, nn.BatchNorm2d(channels), activation(), pooling(channels)]
        in_channels = channels
    return nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(in_channels, num_classes)
    )
