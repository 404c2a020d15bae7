"""Make a data directory from a spreadsheet, a manifest, a folder of audio or a data directory.

SOURCE is CSV or TSV with a header (Common Voice's too), JSON Lines as NeMo writes it, a folder of
audio with or without a .txt file beside each recording, or a Kaldi data directory. DATA_DIR gets
wav.scp with absolute paths, utt2spk, spk2utt, utt2dur and, where the source has them, text and
segments.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.data_import import ImportOptions, import_data
from asrkit.config import Settings, positional
from asrkit.importing.manifests import ManifestOptions
from asrkit.text.normalize import NormalizationOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    source: Path = positional("The manifest or the folder to import.")
    data_dir: Path = positional("The directory to write. Any earlier tables go to its .backup.")


OPTIONS = (Arguments, ImportOptions, ManifestOptions, NormalizationOptions)


def run(settings: Settings) -> None:
    arguments, normalize = settings.get(Arguments), settings.get(NormalizationOptions).build()
    options, columns = settings.get(ImportOptions), settings.get(ManifestOptions)
    import_data(arguments.source, arguments.data_dir, options, columns, normalize)
