"""Beam search, as whole processes.

Every side has a job for each core, but on a GPU asrkit has one job, as in its recipes.
"""

from dataclasses import replace
from pathlib import Path

from an4 import An4
from measuring import Side

from asrkit.formats.data_json import read_data_json, read_entries, write_data_json
from asrkit.formats.tables import read_table
from asrkit.formats.vocabulary import Vocabulary
from asrkit.launch.submit import ASRKIT, balanced_shards
from asrkit.machine.runtime import usable_cores
from asrkit.text.tokenizers import joiner_for
from races import DTYPES, ESPNET1, ESPNET2, KEEP_FREED_MEMORY, ONE_THREAD, Race, error_rates
from races.espnet2_files import write_config, write_data


def beam_search(an4: An4, output: Path) -> Race:
    """Five copies of test, which are half an hour."""
    test = read_data_json(an4.json("test"))
    utterances = [replace(each, id=f"{copy}-{each.id}") for copy in range(5) for each in test]
    said = {each.id: each.transcript.text for each in utterances if each.transcript}
    shards = balanced_shards([utterance.frames for utterance in utterances], usable_cores())
    parts = [an4.directory / "jobs" / str(job) for job in range(len(shards))]
    for part, indices in zip(parts, shards, strict=True):
        own = [utterances[index] for index in indices]
        write_data_json(write_data(own, part) / "data.json", own)

    whole = an4.directory / "jobs" / "all"
    write_data_json(write_data(utterances, whole) / "data.json", utterances)
    our_parts = [whole] if an4.gpus else parts

    def side(name: str, commands: list[list[object]]) -> Side:
        return Side(name, commands, KEEP_FREED_MEMORY | ONE_THREAD, an4.conformer)

    def recog(name: str, parts: list[Path], *program: object) -> Side:
        flags = [f"--model={an4.weights}", "--api=v2", "--beam-size=10", "--ctc-weight=0.5"]
        flags += [f"--ngpu={an4.gpus}", "--backend=pytorch", "--verbose=0"]
        files = (
            (f"--recog-json={part}/data.json", f"--result-label={output}/{name}.{part.name}")
            for part in parts
        )
        return side(name, [[*program, *flags, *own] for own in files])

    def espnet2(part: Path) -> list[object]:
        return [
            *(*ESPNET2, "asr_inference", f"--asr_train_config={write_config(an4)}"),
            *(f"--asr_model_file={an4.weights}", "--beam_size=10", "--ctc_weight=0.5"),
            *(f"--ngpu={an4.gpus}", "--log_level=ERROR", "--num_workers=0"),
            f"--data_path_and_name_and_type={part}/feats.scp,speech,kaldi_ark",
            f"--output_dir={output}/ESPnet2.{part.name}",
        ]

    def best(name: str) -> dict[str, str]:
        found: dict[str, str] = {}
        for path in output.glob(f"{name}.*"):
            if path.is_dir():
                found |= read_table(path / "1best_recog" / "token")
            else:
                found |= {n: e["output"][0]["rec_token"] for n, e in read_entries(path).items()}
        return {name: tokens.removesuffix("<eos>").strip() for name, tokens in found.items()}

    # With batchsize 1 ESPnet1 scores its hypotheses together, which is twice as fast as with 0.
    sides = [
        *(
            recog(f"asrkit, {dtype}", our_parts, *ASRKIT, "asr-recog", f"--dtype={dtype}")
            for dtype in DTYPES
        ),
        recog("ESPnet1", parts, *ESPNET1, "espnet.bin.asr_recog", "--batchsize=1"),
        side("ESPnet2", [*map(espnet2, parts)]),
    ]

    def compare() -> str:
        found = [best(side.name) for side in sides]
        counts = (str(len(each.items() & found[-1].items())) for each in found)
        join = joiner_for(Vocabulary.read(an4.dictionary).tokens)
        heard = ({name: join(tokens.split()) for name, tokens in each.items()} for each in found)
        return f"Transcripts that are ESPnet2's: {', '.join(counts)}. {error_rates(said, heard)}"

    return Race(f"Beam search over half an hour, on {len(parts)} cores", sides, compare)
