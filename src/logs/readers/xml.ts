// Windows events as XML, as wevtutil and the Event Viewer save them: one <Event> after another, with or without a root.
import { decodeEntities } from '../../api/xml.js';
import { lazy, loadPackage } from '../../core/lazy.js';
import { after } from '../../core/sticky.js';
import type { Field } from '../extract/fields.js';
import { decoded, eventOf, NOTHING_FOUND, passed, type LogRecord, type Reader, type ReaderOptions } from '../log.js';
import { MARK_NAMES, marksOf } from '../marks.js';

/** An element has one key for its name, and `:@` for its attributes. A text node has `#text`. */
type XmlNode = Record<string, unknown> & { ':@'?: Record<string, string>; '#text'?: string };

const parser = lazy(() => {
  const { XMLParser } = loadPackage('fast-xml-parser') as typeof import('fast-xml-parser');
  const raw = { parseTagValue: false, processEntities: false, commentPropName: 'comment' };
  return new XMLParser({ ...raw, preserveOrder: true, ignoreAttributes: false, attributeNamePrefix: '', jPath: false });
});

/** A value goes by its element's `Name`, as in <Data Name='Image'>, or else by the name of its element or attribute. */
function fieldsOf(nodes: XmlNode[], parent: string, fields: Field[]): Field[] {
  for (const { ':@': attributes = {}, '#text': text, ...element } of nodes) {
    if (text !== undefined) fields.push([parent, decodeEntities(text)]);
    for (const [name, value] of Object.entries(attributes))
      if (!/^(?:xmlns|Name$)/.test(name)) fields.push([name, decodeEntities(value)]);
    for (const [name, children] of Object.entries(element)) fieldsOf(children as XmlNode[], attributes.Name ?? name, fields);
  }
  return fields;
}

const ENTITIES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;' };

/** The result is ASCII, so it fits whatever encoding the log declares. */
const escaped = (text: string): string =>
  text
    .replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, ' ')
    .replace(/[&<>]|[^ -~]/gu, (one) => ENTITIES[one] ?? `&#${one.codePointAt(0)};`);

function eventRecord(raw: string, { search }: ReaderOptions, isClean?: boolean): LogRecord {
  let fields: Field[];
  try {
    fields = fieldsOf(parser().parse(decoded(raw)) as XmlNode[], '', []).filter(([name]) => !MARK_NAMES.includes(name));
  } catch {
    return passed(raw, 'unparsed');
  }
  return eventOf(fields, isClean ? NOTHING_FOUND : search.fields(fields), raw, (matches) => {
    if (matches.length === 0) return raw;
    const data = marksOf(matches).flatMap(([name, value]) => (value ? `<Data Name='${name}'>${escaped(value)}</Data>` : []));
    const inData = raw.lastIndexOf('</EventData>');
    // The schema of events lets other namespaces add elements at the end.
    const added = inData >= 0 ? data.join('') : `<ThreatData xmlns='urn:threatweir'>${data.join('')}</ThreatData>`;
    const at = inData >= 0 ? inData : raw.lastIndexOf('</Event');
    return raw.slice(0, at) + added + raw.slice(at);
  });
}

/** What stands between events. A log in UTF-16 comes out as UTF-8, and its declaration must say so. */
function between(raw: string, { search }: ReaderOptions): LogRecord {
  if (/[^\s-]/.test(raw.replace(/<[^<>]*>/g, ''))) return passed(raw, 'unparsed');
  const found = search.text(decoded(raw).replace(/xmlns[\w:]{0,99}=\S*/g, ''));
  return { ...passed(raw, 'header'), ...found, enriched: () => raw.replace(/(<\?xml[^>]*encoding=["'])utf-16\w*/i, '$1UTF-8') };
}

export function xmlReader(options: ReaderOptions): Reader {
  const [opening, boundary] = [/<Event[\s>]/g, /<\/Event\s*>|<Event[\s>]/g];
  return {
    endOfEvent(text, start) {
      if ((boundary.lastIndex = after(/\s*<Event[\s>]/y, text, start)) < 0 || !boundary.exec(text)?.[0].startsWith('</'))
        return 0;
      const end = after(/\r?\n?/y, text, boundary.lastIndex);
      return end < text.length || text.endsWith('\n') ? end : 0;
    },
    read(text, start, ended, isClean) {
      opening.lastIndex = start;
      const open = opening.exec(text)?.index;
      if (open === undefined && !ended) return undefined;
      if (open === undefined || text.slice(start, open).trim()) return between(text.slice(start, open), options);
      boundary.lastIndex = open + 1;
      const next = boundary.exec(text);
      if (!next?.[0].startsWith('</')) return next || ended ? passed(text.slice(start, next?.index), 'unparsed') : undefined;
      const end = after(/\r?\n?/y, text, boundary.lastIndex);
      return end === text.length && !ended && !text.endsWith('\n')
        ? undefined
        : eventRecord(text.slice(start, end), options, isClean);
    },
  };
}
