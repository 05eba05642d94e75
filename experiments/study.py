"""What the studies share: their command-line options, and saving their figures."""

import argparse
import pathlib


def build_parser(description, *, horizon):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--horizon", type=int, default=horizon)
    parser.add_argument("--out", type=pathlib.Path, default="figures")
    return parser


def parse_options(description, *, horizon, seeds):
    parser = build_parser(description, horizon=horizon)
    parser.add_argument("--seeds", type=int, default=seeds)
    return parser.parse_args()


def save_figure(figure, output_directory, name):
    output_directory.mkdir(parents=True, exist_ok=True)
    figure.savefig(output_directory / name, dpi=110)
    print(f"Wrote {output_directory / name}")
