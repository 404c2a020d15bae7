"""Make a data directory from a spreadsheet, a manifest, a folder of audio or a data directory.

SOURCE is CSV or TSV with a header (Common Voice's too), JSON Lines as NeMo writes it, Lhotse's
manifests, a Hugging Face data set in Parquet, a Kaldi data directory, or a folder of recordings.
Beside each recording may be a .txt file, subtitles (SRT, WebVTT, ASS), a TextGrid, an ELAN file or
STM. DATA_DIR gets wav.scp with absolute paths, utt2spk, spk2utt, utt2dur and, where the source has
them, text and segments.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.data_import import ImportOptions, import_data
from asrkit.app.inputs import Inputs, not_read, speech_source
from asrkit.app.outputs import Outputs, data_directory
from asrkit.config import Settings, positional
from asrkit.importing.annotations import AnnotationOptions
from asrkit.importing.manifests import ManifestOptions
from asrkit.text.normalize import NormalizationOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    source: Path = positional("The manifest or the folder to import.")
    data_dir: Path = positional("The directory to write. Any earlier tables go to its .backup.")


OPTIONS = (Arguments, ImportOptions, ManifestOptions, AnnotationOptions, NormalizationOptions)
OUTPUTS: Outputs = {"data_dir": data_directory}
INPUTS: Inputs = {"source": speech_source, "audio_dir": not_read}


def run(settings: Settings) -> None:
    arguments, normalize = settings.get(Arguments), settings.get(NormalizationOptions).build()
    manifests, annotations = settings.get(ManifestOptions), settings.get(AnnotationOptions)
    options = settings.get(ImportOptions)
    import_data(arguments.source, arguments.data_dir, options, manifests, annotations, normalize)
