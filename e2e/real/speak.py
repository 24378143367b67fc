"""Serves a Piper voice as OpenAI's /v1/audio/speech, which Piper's own server does not speak. It needs ffmpeg.

usage: speak.py PORT FOLDER, where FOLDER keeps the voice
"""

import io
import json
import subprocess
import sys
import wave
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
TYPES = {"opus": "audio/ogg", "mp3": "audio/mpeg"}
STEADY = SynthesisConfig(noise_scale=0, noise_w_scale=0)  # so that a text sounds the same each time


class Handler(BaseHTTPRequestHandler):
    voice: PiperVoice

    def do_GET(self) -> None:
        self.reply("text/plain", b"ready")

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        form: str = request.get("response_format", "mp3")
        if self.path != "/v1/audio/speech" or form not in TYPES:
            self.send_error(HTTPStatus.BAD_REQUEST, "ask /v1/audio/speech for opus or mp3")
            return
        sound = io.BytesIO()
        with wave.open(sound, "wb") as file:
            self.voice.synthesize_wav(request["input"], file, STEADY)
        encode = ["ffmpeg", "-loglevel", "error", "-i", "-", "-f", form, "-"]
        self.reply(TYPES[form], subprocess.check_output(encode, input=sound.getvalue()))

    def reply(self, kind: str, body: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    port, folder = sys.argv[1:]
    Handler.voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", VOICE + end, local_dir=folder) for end in ("", ".json")))
    HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
