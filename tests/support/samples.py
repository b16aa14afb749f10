"""Small pieces of content that several tests send."""

import base64

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
WEATHER_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def b64(data):
    return base64.b64encode(data).decode()


def pdf(text):
    """One page with one line of text, or with none."""
    content = f"BT /F1 12 Tf 72 720 Td ({text}) Tj ET".encode() if text else b""
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R"
        b" /Resources << /Font << /F1 5 0 R >> >> >>",
        b"<< /Length %d >>\nstream\n%b\nendstream" % (len(content), content),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    data, table = b"%PDF-1.4\n", b"xref\n0 6\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    return data + table + b"trailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n" % len(data)


def gemini_tools(*names):
    return [
        {"functionDeclarations": [{"name": name, "parametersJsonSchema": WEATHER_SCHEMA} for name in names]}
    ]


def chat_tools(*names):
    return [{"type": "function", "function": {"name": name, "parameters": WEATHER_SCHEMA}} for name in names]


def chat_call(call_id="c1", name="weather", arguments='{"city":"Oslo"}', **fields):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}, **fields}


def user_parts(*parts):
    return [{"role": "user", "parts": list(parts)}]


def video(seconds):
    """Uncompressed, at one frame a second."""
    return b"YUV4MPEG2 W16 H16 F1:1 Ip A1:1 C420jpeg\n" + (b"FRAME\n" + bytes(384)) * seconds
