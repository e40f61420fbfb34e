// Finds the places in a log where something could match, without parsing it. An event that has none is not read.
//
// A hash or a host can match only if the filter has it, and it must then stand in its event as a word, once any escapes and encodings
// are undone. So the scan probes each word that may be one, decodes those that have escapes and scans them in turn, and reports
// whatever else could hide a word. It may report a place in error: the readers and the extractors decide what matches.
/* eslint-disable no-control-regex */
import { after } from '../../core/sticky.js';
import { BASE64, decodeRun, HEX, WRAPPED_WIDTHS } from '../extract/encodings.js';
import { BYTES, endOfRun, IS, isAt, load, MOST_BYTES, startOfRun } from './bytes.js';
import { DECODERS, decodeWideName, endOfEscaped, NextLayer, startOfEscaped, WIDE_PAIR } from './escapes.js';
import type { Filter } from './filter.js';
import { HashProbes } from './hash-scan.js';
import { mayBeInteger, mayBeName, mayEndName, mayHoldIpv6, scanNumbers } from './host-scan.js';
import { findLandmarks, LANDMARKS, nextLandmark, setLandmarks } from './landmarks.js';

const bytes = BYTES;
const { DIGIT, HOST, IPV6, BASE64: BASE64_DIGIT, HEX: HEX_DIGIT } = IS;

/** Each is rare, and is left to the readers. `rest` is matched from the first of the two bytes. */
const HIDERS: { pair: RegExp; rest?: RegExp }[] = [
  // Bytes that may not be text.
  { pair: /[\0-\x06\x0e-\x1a\x1c-\x1f]./ },
  // Defanging.
  { pair: /[[({][.dD:]/, rest: /.(?:\.|dot|:)[\])}]/ },
  // URL Defense.
  { pair: /__/, rest: /(?<=\/v3\/|-3A)__/ },
  // A parser of URLs drops tabs and line breaks, and maps many other characters to ASCII's.
  { pair: /\/\//, rest: /\/\/[^\s/?#"\\\x80-\xff]{0,400}(?:[\t\r\n\x80-\xff]|\\+[trn][^"])/ },
  { pair: /%0/, rest: /(?<=[\w.-])%0[9ad]/ },
  // LEEF may declare a separator that could be part of a word.
  { pair: /F:/, rest: /(?<=LEE)F:2\.0(?!\|(?:[^|]{0,200}\|){4}(?:(?:[\t^]|0?x0*(?:9|20|2c|3b|5e|7c))?\||[\w.]+=))/ },
];

/** The whole value of a field that was named may be a hash with white space or invisible characters inside. */
const HIDERS_IF_NAMED: typeof HIDERS = [{ pair: /\\[ux]|&#/, rest: /&#|\\(?:u00|x)(?:20|[^2-7])|\\u(?!00)/ }];

/** Why the scan stops at a pair of bytes. A bit for each decoder follows these. */
const [AT_NAME, AT_NAME_END, AT_NUMBER, AT_COLONS, AT_WIDE, AT_HIDER, AT_ESCAPE] = [1, 2, 4, 8, 16, 32, 64];

/** The reasons to stop at each pair of bytes. */
const STOPS = new Uint16Array(65_536);

const MOST_LAYERS = 8;

/** What the tables are set for. */
let mode = { name: -1, hider: /^/y, hexClass: 0 };

function setMode({ hasBareNames, hasAddresses }: Filter, hasNamedFields: boolean): void {
  const name = Number(hasBareNames) + 2 * Number(hasAddresses) + 4 * Number(hasNamedFields);
  if (mode.name === name) return;
  const hiders = hasNamedFields ? [...HIDERS, ...HIDERS_IF_NAMED] : HIDERS;
  const reasons: [RegExp, number][] = [
    [hasBareNames ? /[\w.-][^\w.-]/ : /\.[A-Za-z_-]/, AT_NAME],
    // A name also ends at a dot that no letter follows, as in `a.example...done`.
    [/\.[.-]/, AT_NAME_END],
    [/\.\d|0[xX]/, hasAddresses ? AT_NUMBER : 0],
    [/::/, hasAddresses ? AT_COLONS : 0],
    [WIDE_PAIR, AT_WIDE],
    ...hiders.map(({ pair }): [RegExp, number] => [pair, AT_HIDER]),
    ...DECODERS.map(({ pair }, index): [RegExp, number] => [pair, AT_ESCAPE << index]),
  ];
  const all = Buffer.from(STOPS.map((_, pair) => pair).buffer).toString('latin1');
  STOPS.fill(0);
  for (const [pair, reason] of reasons)
    for (const pattern = new RegExp(`(?=${pair.source}).`, 'gs'); pattern.test(all);)
      (STOPS[all.charCodeAt(pattern.lastIndex - 1) | (all.charCodeAt(pattern.lastIndex) << 8)] as number) |= reason;
  const hider = new RegExp(hiders.map(({ pair, rest }) => `(?=${pair.source})${rest?.source ?? ''}`).join('|'), 'isy');
  mode = { name, hider, hexClass: hasNamedFields ? IS.PASTED_HEX : IS.SPACED_HEX };
  setLandmarks(STOPS, mode.hexClass, hasAddresses);
}

const [SLASH, COLON] = [47, 58];

/** Nearly every URL has this hider's pair, and this is quicker than its pattern. */
const isPlainAuthority = (at: number): boolean => bytes[at] === SLASH && bytes[endOfRun(at + 2, HOST)] === SLASH;

/** Base64 that goes on in the next line is left to the readers. The run may begin with the letter of an escape. */
const mayBeWrapped = (from: number, to: number): boolean =>
  WRAPPED_WIDTHS.some((width) => to - from === width || to - from === width + 1) && LINE_BREAKS.includes(bytes[to] as number);

const LINE_BREAKS = Buffer.from('\t\r\n\\');

/** The scan of one text: a piece of the log, or all that was decoded from the layer above. */
class Layer {
  readonly hits: number[] = [];
  readonly next = new NextLayer(this.hits);
  private readonly hashes: HashProbes;

  constructor(
    private readonly text: string,
    private readonly filter: Filter,
    hasNamedFields: boolean,
  ) {
    this.hashes = new HashProbes(filter.hashes, this.hits);
    setMode(filter, hasNamedFields);
    load(text);
    const { length } = text;
    findLandmarks(length);
    this.scanPairs();
    for (let at = 0; (at = nextLandmark(LANDMARKS.hex, at, length)) < length;) at = this.scanHex(at - 14);
    for (let at = 0; (at = nextLandmark(LANDMARKS.base64, at, length)) < length;) at = this.scanBase64(at);
    this.hashes.flush();
    // An address of the internet has at least eight digits as one number.
    for (let at = 0; (at = nextLandmark(LANDMARKS.digits, at, length)) < length; at++)
      if (mayBeInteger(filter, at - 7, endOfRun(at, DIGIT))) this.hits.push(at);
  }

  private scanPairs(): void {
    const { text, filter, hits, next } = this;
    const { length } = text;
    // Each kind of word is looked at once, and these say up to where that was done.
    let nameEnd = 0;
    let numberEnd = 0;
    let colonEnd = 0;
    let escapedEnd = 0;
    let decodersRun = 0;
    let escapedStart = 0;
    let wideEnd = 0;
    for (let at = 0; (at = nextLandmark(LANDMARKS.pair, at, length)) < length; at++) {
      const reasons = STOPS[(bytes[at] as number) | ((bytes[at + 1] as number) << 8)] as number;
      if (reasons & AT_HIDER && !isPlainAuthority(at) && after(mode.hider, text, at) >= 0) hits.push(at);
      if (reasons & AT_NAME && at >= nameEnd && mayBeName(filter, startOfRun(at, HOST), (nameEnd = endOfRun(at, HOST))))
        hits.push(at);
      if (reasons & AT_NAME_END && mayEndName(filter, at)) hits.push(at);
      if (reasons & AT_NUMBER && at >= numberEnd) numberEnd = scanNumbers(filter, startOfRun(at, HOST), hits);
      if (reasons & AT_COLONS && at >= colonEnd && mayHoldIpv6(filter, startOfRun(at, IPV6), (colonEnd = endOfRun(at, IPV6))))
        hits.push(at);
      if (reasons & AT_WIDE && at >= wideEnd) wideEnd = decodeWideName(filter, at, next);
      if (reasons < AT_ESCAPE) continue;
      // No pair belongs to two decoders.
      const reason = reasons & -AT_ESCAPE;
      if (at < escapedEnd && decodersRun & reason) continue;
      const decoder = DECODERS[Math.clz32(AT_ESCAPE) - Math.clz32(reason)];
      if (!decoder || decoder.isEscape?.(at) === false) continue;
      if (at >= escapedEnd) {
        escapedStart = startOfEscaped(at);
        escapedEnd = endOfEscaped(at);
        decodersRun = 0;
      }
      decodersRun |= reason;
      if (next.reserve(at, escapedEnd - escapedStart)) decoder.decode(escapedStart, escapedEnd, next, at);
    }
  }

  /** Takes the start of a run of hex digits and gaps, and returns its end. */
  private scanHex(from: number): number {
    const { hashes, filter } = this;
    let colons = 0;
    let colonEnd = 0;
    let digits = 0;
    let groups = 0;
    for (let start = from, end; ; start = end + 1) {
      end = endOfRun(start, HEX_DIGIT);
      digits += end - start;
      if (end > start) groups++;
      if (end - start >= HEX.shortest) {
        hashes.inHex(start, end);
        for (const inner of decodeRun(HEX, bytes, start, end)) this.next.add(start, inner);
      }
      if (bytes[end] === COLON && ++colons >= 6 && filter.hasAddresses && end >= colonEnd)
        if (mayHoldIpv6(filter, startOfRun(end, IPV6), (colonEnd = endOfRun(end, IPV6)))) this.hits.push(end);
      if (isAt(end, mode.hexClass)) continue;
      if (groups > 1) hashes.inSpacedHex(from, digits);
      return end;
    }
  }

  /** Takes any offset in a run of Base64's digits, and returns its end. */
  private scanBase64(at: number): number {
    const from = startOfRun(at, BASE64_DIGIT);
    const to = endOfRun(at, BASE64_DIGIT);
    this.hashes.inBase64(from, to);
    if (mayBeWrapped(from, to)) this.hits.push(from);
    for (const inner of decodeRun(BASE64, bytes, from, to)) this.next.add(from, inner);
    return to;
  }
}

function hitsIn(text: string, filter: Filter, hasNamedFields: boolean, depth: number): number[] {
  const { hits, next } = new Layer(text, filter, hasNamedFields);
  const { origins, ends } = next;
  if (origins.length === 0 || depth === MOST_LAYERS) return hits.concat(origins);
  let part = 0;
  for (const at of hitsIn(next.text(), filter, hasNamedFields, depth + 1).sort((a, b) => a - b)) {
    while ((ends[part] as number) <= at) part++;
    hits.push(origins[part] as number);
  }
  return hits;
}

/** The offsets in a piece of a log at which something could match, in order. It is undefined if the piece is too long to scan. */
export function scanBytes(text: string, filter: Filter, hasNamedFields: boolean): number[] | undefined {
  return text.length > MOST_BYTES ? undefined : hitsIn(text, filter, hasNamedFields, 0).sort((a, b) => a - b);
}
