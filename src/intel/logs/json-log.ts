import { findNodeAtLocation, parseTree, type Node } from 'jsonc-parser';
import type { Tlp } from '../../config/intel.js';
import { isJsonObject, nestsDeeperThan, type Json, type JsonObject } from '../../core/json.js';
import { ecsIndicator } from '../formats/ecs.js';
import { idOf } from '../formats/format.js';
import { decoded, encoded, type LogFormat, type LogRecord } from './log.js';
import { mayHoldIndicator, searchText, type Find, type Match } from './search.js';

const MAX_DEPTH = 100;
const TARGET = 'threat.enrichments';

/** `wanted` is undefined where everything is searched, and empty inside a field that was named. */
function search(value: Json, path: string, wanted: string[] | undefined, depth: number, finds: Find[]): void {
  if (wanted?.includes(path)) wanted = [];
  if (typeof value === 'string') {
    if (wanted ? wanted.length === 0 : !path.endsWith('imphash')) searchText(path, value, !!wanted, finds);
  } else if (typeof value === 'object' && value !== null && path !== TARGET) {
    if (depth > MAX_DEPTH) throw new Error('it nests too deep');
    if (Array.isArray(value)) for (const member of value) search(member, path, wanted, depth + 1, finds);
    else
      for (const key in value) {
        const member = value[key] ?? null;
        // Most values can hold nothing, and are not worth putting their path together.
        if (typeof member === 'object' || (typeof member === 'string' && (wanted || mayHoldIndicator(member))))
          search(member, path ? `${path}.${key}` : key, wanted, depth + 1, finds);
      }
  }
}

/** Adds a member to the object or array that ends just before `end`. */
function append(text: string, end: number, member: string): string {
  const before = text.slice(0, end - 1);
  return `${before}${/[[{]$/.test(before.trimEnd()) ? '' : ','}${member}${text.slice(end - 1)}`;
}

/** Splices the enrichments into the text, so that its numbers, escapes and key order stay as they are. */
function withEnrichments(raw: string, enrichments: object[]): string {
  const event = JSON.parse(decoded(raw)) as JsonObject;
  const members = (some: object[]): string => encoded(some.map((one) => JSON.stringify(one)).join(','));
  const end = raw.lastIndexOf('}') + 1;
  if (event.threat === undefined && event[TARGET] === undefined)
    return append(raw, end, `"threat":{"enrichments":[${members(enrichments)}]}`);
  const root = parseTree(raw);
  const at = (...path: string[]): Node | undefined => root && findNodeAtLocation(root, path);
  const list = [at('threat', 'enrichments'), at(TARGET)].find((node) => node?.type === 'array');
  if (list) {
    // An event that passes twice is enriched once.
    const held = raw.slice(list.offset, list.offset + list.length);
    const fresh = enrichments.filter((one) => !held.includes(members([(one as { matched: object }).matched])));
    return fresh.length > 0 ? append(raw, list.offset + list.length, members(fresh)) : raw;
  }
  const threat = at('threat');
  return threat?.type === 'object' && !at('threat', 'enrichments')
    ? append(raw, threat.offset + threat.length, `"enrichments":[${members(enrichments)}]`)
    : append(raw, end, `"${TARGET}":[${members(enrichments)}]`);
}

/** This is a class because a closure for each event would cost more than the search does. */
class JsonEvent implements LogRecord {
  readonly kind = 'event';

  constructor(
    readonly raw: string,
    readonly finds: Find[],
    private readonly tlp: Tlp,
  ) {}

  enriched(matches: Match[]): string {
    if (matches.length === 0) return this.raw;
    const enrichments = matches.map(({ field, text, indicator }) => ({
      indicator: ecsIndicator(indicator, this.tlp),
      matched: { atomic: text, field, id: idOf(indicator), type: 'indicator_match_rule' },
    }));
    return withEnrichments(this.raw, enrichments);
  }
}

/** Reads one JSON object, given as bytes. */
export function jsonRecord(raw: string, fields: string[], tlp: Tlp): LogRecord {
  const finds: Find[] = [];
  try {
    const event = JSON.parse(decoded(raw)) as Json;
    if (!isJsonObject(event) || (event.threat && nestsDeeperThan(event, MAX_DEPTH))) throw new Error('it is no event');
    search(event, '', fields.length > 0 ? fields : undefined, 0, finds);
  } catch {
    return { raw, kind: raw.trim() ? 'unparsed' : 'filler', finds: [] };
  }
  return new JsonEvent(raw, finds, tlp);
}

export function ndjsonLog(fields: string[], tlp: Tlp): LogFormat {
  return {
    read(text, start, ended) {
      const end = text.indexOf('\n', start) + 1 || (ended ? text.length : 0);
      return end > 0 ? jsonRecord(text.slice(start, end), fields, tlp) : undefined;
    },
  };
}
