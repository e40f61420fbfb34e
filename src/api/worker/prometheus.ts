import { Failure } from '../../core/failure.js';

export interface Sample {
  name: string;
  labels: Record<string, string>;
  /** The value as text, because it may be NaN, +Inf, or an integer beyond 2^53. */
  value: string;
}

const MAX_SAMPLES = 100_000;
const MAX_LINE = 65_536;

const SAMPLE = /^([a-z_:][\w:]*)\s*(?:\{(.*)\}\s*|\s)([+-]?(?:inf|nan|(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?))(?:\s+-?\d+)?$/is;
const LABEL = /\s*([a-z_]\w*)\s*=\s*"((?:[^"\\]|\\.)*)"\s*(?:,|$)/gisy;

function readSample(line: string): Sample | undefined {
  const [, name, written = '', value] = (line.length <= MAX_LINE && SAMPLE.exec(line)) || [];
  const pairs = [...written.matchAll(LABEL)];
  const understood = pairs.map(([pair]) => pair).join('');
  if (name === undefined || value === undefined || understood.trim() !== written.trim()) return undefined;
  const unescape = (text: string): string =>
    text.replace(/\\(.)/gs, (_, character: string) => (character === 'n' ? '\n' : character));
  const labels = pairs.map(([, label = '', text = '']): [string, string] => [label, unescape(text)]);
  return { name, labels: Object.fromEntries(labels.sort(([a], [b]) => (a < b ? -1 : 1))), value };
}

/** Reads the Prometheus text format. Throws if there are lines and none is a sample, as in an HTML page. */
export function parseMetrics(text: string): { samples: Sample[]; unreadable: string[] } {
  const lines = text
    .split('\n')
    .map((line) => line.trim())
    .filter((line) => line && !line.startsWith('#'));
  if (lines.length > MAX_SAMPLES) throw new Failure('bad_response', `it has more than ${MAX_SAMPLES} samples`);
  const read = lines.map(readSample);
  const samples = read.filter((sample) => sample !== undefined);
  if (samples.length === 0 && lines.length > 0) throw new Failure('bad_response', 'it holds no metrics');
  return { samples, unreadable: lines.filter((_, index) => !read[index]) };
}
