"""Small files as instruments write them, from their formats' layouts."""

import struct
from xml.sax.saxutils import escape

import numpy as np
from image_files import NAMES, write

METALS = ["Ir191", "Er170", "Dy162", "Nd148", "Tb159"]


def _shots(image):
    y, x = np.indices(image.shape[1:]).reshape(2, -1)
    return np.column_stack([x, y, x, image.reshape(len(image), -1).T]).astype("<f4")


def write_imc_text(path, image, labels=NAMES):
    channels = [f"{label}({metal}Di)" for label, metal in zip(labels, METALS, strict=True)]
    header = "\t".join(["Start_push", "End_push", "Pushes_duration", "X", "Y", "Z", *channels])
    np.savetxt(path, np.pad(_shots(image), [(0, 0), (3, 0)]), "%g", "\t", "\r\n", header, comments="")
    return path


def write_mcd(path, images, held=()):
    """An acquisition for each image, by its number. `held` has the number of pixels of those that were stopped."""

    def element(kind, **fields):
        return f"<{kind}>{''.join(f'<{key}>{value}</{key}>' for key, value in fields.items())}</{kind}>"

    data, parts = bytes(64), [element("Slide", ID=0), element("Panorama", ID=1, SlideID=0, Type="Default")]
    for number, image in images.items():
        start, data = len(data), data + _shots(image)[: dict(held).get(number)].tobytes()
        place = {"DataStartOffset": start, "DataEndOffset": len(data), "ValueBytes": 4}
        grid = {"MaxY": image.shape[1], "MaxX": image.shape[2], "AblationDistanceBetweenShotsX": 0.5}
        parts.append(element("AcquisitionROI", ID=number, PanoramaID=1))
        parts.append(element("Acquisition", ID=number, AcquisitionROIID=number, **place, **grid))
        names = [*"XYZ", *(f"{metal[:2]}({metal[2:]})" for metal in METALS)]
        for order, (name, label) in enumerate(zip(names, [*"XYZ", *NAMES], strict=True)):
            fields = {"ChannelName": name, "ChannelLabel": label, "OrderNumber": order, "AcquisitionID": number}
            parts.append(element("AcquisitionChannel", ID=100 * number + order, **fields))
    xml = f'<MCDSchema xmlns="http://www.fluidigm.com/IMC/MCDSchema_V2_0.xsd">{"".join(parts)}</MCDSchema>'
    path.write_bytes(data + xml.encode("utf-16-le"))
    return path


def write_czi(path, images, depth=1):
    """A scene for each image, in two tiles."""

    def segment(name, content):
        room = -(-len(content) // 32) * 32
        return struct.pack("<16sqq", name, room, len(content)) + content.ljust(room, b"\0")

    start, tiles, entries = 32 + 512, b"", []
    for scene, image in enumerate(images):
        for z, channel, half in np.ndindex(depth, len(image), 2):
            tile = image[channel, :, 50:] if half else image[channel, :, :50]
            axes = {"X": (1000 * scene + 50 * half, tile.shape[1]), "Y": (7, len(tile))}
            axes |= {"Z": (z, 1), "C": (channel, 1), "S": (scene, 1), "M": (half, 1)}
            entry = struct.pack("<2siqii6xi", b"DV", 1, start + len(tiles), 0, 0, len(axes))
            entry += b"".join(struct.pack("<4siifi", axis.encode(), at, n, 0, n) for axis, (at, n) in axes.items())
            entries.append(entry)
            head = (struct.pack("<iiq", 0, 0, tile.nbytes) + entry).ljust(256, b"\0")
            tiles += segment(b"ZISRAWSUBBLOCK", head + tile.astype("<u2").tobytes())
    channels = "".join(f'<Channel Id="Channel:{c}" Name="{name}"/>' for c, name in enumerate(NAMES))
    xml = (
        f"<ImageDocument><Metadata><Information><Image><Dimensions><Channels>{channels}</Channels></Dimensions>"
        '</Image></Information><Scaling><Items><Distance Id="X"><Value>5e-7</Value></Distance></Items></Scaling>'
        "</Metadata></ImageDocument>"
    ).encode()
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(xml), 0) + xml)
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    header = struct.pack("<ii40xiqq", 1, 0, 0, start + len(tiles) + len(metadata), start + len(tiles))
    path.write_bytes(segment(b"ZISRAWFILE", header.ljust(512, b"\0")) + tiles + metadata + directory)
    return path


def write_lif(path, images):
    def block(content):
        return struct.pack("<II", 0x70, len(content)) + content

    def text(value):
        return struct.pack("<BI", 0x2A, len(value)) + value.encode("utf-16-le")

    elements, blocks = "", b""
    for i, image in enumerate(images):
        _, height, width = image.shape
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" NameOfMeasuredQuantity="" Min="0" '
            f'Max="65535" Unit="" LUTName="{name}" IsLUTInverted="0" BytesInc="{c * image[0].nbytes}" BitInc="0"/>'
            for c, name in enumerate(NAMES)
        )
        axes = "".join(
            f'<DimensionDescription DimID="{axis}" NumberOfElements="{n}" Origin="0" Length="{(n - 1) * 0.5e-6}" '
            f'Unit="m" BytesInc="{step}" BitInc="0"/>'
            for axis, n, step in ((1, width, 2), (2, height, 2 * width))
        )
        elements += (
            f'<Element Name="Series{i}" UniqueID="{i}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
            f"<Dimensions>{axes}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{image.nbytes}" MemoryBlockID="MemBlock_{i}"/><Children/></Element>'
        )
        blocks += block(struct.pack("<BQ", 0x2A, image.nbytes) + text(f"MemBlock_{i}")) + image.tobytes()
    project = f'<Element Name="project"><Data><Experiment/></Data><Children>{elements}</Children></Element>'
    path.write_bytes(block(text(f'<LMSDataContainerHeader Version="2">{project}</LMSDataContainerHeader>')) + blocks)
    return path


def write_nd2(path, images):
    def variant(name, value):
        head = bytes([len(name) + 1]) + f"{name}\0".encode("utf-16-le")
        if isinstance(value, dict):
            inner = b"".join(variant(*item) for item in value.items())
            return (
                b"\x0b"
                + head
                + struct.pack("<IQ", len(value), 13 + len(head) + len(inner))
                + inner
                + bytes(8 * len(value))
            )
        if isinstance(value, str):
            return b"\x08" + head + f"{value}\0".encode("utf-16-le")
        return (
            b"\x06" + head + struct.pack("<d", value)
            if isinstance(value, float)
            else b"\x03" + head + struct.pack("<I", value)
        )

    def chunk(name, data):
        return struct.pack("<IIQ", 0x0ABECEDA, len(name), len(data)) + name + data

    ((n, height, width),) = (image.shape for image in images)
    layout = {"uiWidth": width, "uiWidthBytes": 2 * n * width, "uiHeight": height, "uiComp": n, "uiSequenceCount": 1}
    planes = {
        f"a{i}": {"sDescription": name, "uiCompCount": 1, "uiModalityMask": 1, "pFluorescentProbe": {"m_sName": name}}
        for i, name in enumerate(NAMES)
    }
    picture = {"bCalibrated": 1, "dCalibration": 0.5, "sPicturePlanes": {"uiCount": n, "sPlaneNew": planes}}
    chunks = {
        b"ImageAttributesLV!": variant("SLxImageAttributes", layout | {"uiBpcInMemory": 16, "uiBpcSignificant": 16}),
        b"ImageMetadataSeqLV|0!": variant("SLxPictureMetadata", picture),
        b"CustomData|AcqTimesCache!": bytes(8),
        b"ImageDataSeq|0!".ljust(4072, b"\0"): bytes(8) + images[0].transpose(1, 2, 0).tobytes(),
    }
    data, index, end = (
        chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0")),
        b"",
        b"ND2 CHUNK MAP SIGNATURE 0000001!",
    )
    for name, content in chunks.items():
        index += name.rstrip(b"\0") + struct.pack("<QQ", len(data), len(content))
        data += chunk(name, content)
    path.write_bytes(data + chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", index + end + struct.pack("<Q", len(data))))
    return path


def write_macsima(folder, plane, antigen, cycle=1, dye="APC", roi=1, scan="S", corner=(0, 0)):
    """One channel, with the header of MACS iQ View 1."""
    about = {"SoftwareVersion": "1.0", "Biomarker": antigen, "Dye": dye, "Cycle": cycle, "RoiId": roi, "ScanType": scan}
    pairs = "".join(f'<M K="{key}">{escape(str(value))}</M>' for key, value in (about | {"ExposureTime": 9}).items())
    xml = (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Image ID="Image:0">'
        f'<Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" SizeX="{plane.shape[1]}" SizeY="{plane.shape[0]}" '
        'SizeZ="1" SizeC="1" SizeT="1" PhysicalSizeX="0.17" PhysicalSizeY="0.17"><Channel ID="Channel:0:0"/><TiffData/>'
        f'<Plane TheZ="0" TheC="0" TheT="0" PositionY="{corner[0]}" PositionX="{corner[1]}"/></Pixels></Image>'
        f'<StructuredAnnotations><MapAnnotation ID="Annotation:0"><Value>{pairs}</Value></MapAnnotation>'
        "</StructuredAnnotations></OME>"
    )
    clone = "" if dye == "DAPI" else "_C-REA613"
    name = f"C-{cycle:03}_S-000_{scan}_{dye}_R-01_W-A-1_ROI-{roi:02}_A-{antigen}{clone}.tif"
    return write(folder / name, plane, description=xml, metadata=None)
