// Joins a URL that a log has split over several fields. docs/logs.md has the rules.
import { isIPv6 } from 'node:net';
import type { Field } from './fields.js';
import { hostHeaders, type Request } from './requests.js';
import { asPath, isPathName, partsNamed, type Part } from './url-parts.js';

/** A field as a part of a URL. */
interface Piece {
  part: Part;
  value: string;
}

/** The fields of one owner. */
type Pieces = Partial<Record<Part['role'] | 'stray', Piece[]>>;

/** What a URL has besides its host and its path. */
interface Rest {
  scheme?: string;
  port?: string;
  query?: string;
}

const UNSET = /^(?:-|\(empty\)|N\/A|)$/;
const SCHEME = /^https?$/i;
const PORT = /^[1-9]\d{0,4}$/;

/** A host may come as a URL without a path. SonicWall adds an interface to the port. */
const HOST =
  /^(?:(https?):\/\/)?(\[[\da-f:.]{2,45}\]|[\w-]{1,63}|[^\s/?#@:\\.]{1,99}\.[^\s/?#@:\\]{1,300})(?::(\d{1,5})(?::\w{1,9})?)?\/?$/i;

/** An owner keeps this many fields in each role, and a path is joined to this many hosts. */
const MOST_PIECES = 16;

const NONE: Piece[] = [];

const withBrackets = (host: string): string => (host.length < 46 && host.includes(':') && isIPv6(host) ? `[${host}]` : host);
const hasDots = ({ value }: Piece): boolean => value.includes('.') || value.includes('[');
const isName = ({ value }: Piece): boolean => /\.[^\d]/.test(value);

/** A field that says no more than `host` may have the sensor's name, or in a web firewall's log the client's address. */
const isPlain = ({ part: { tail } }: Piece): boolean => tail === 'host' || tail === 'hostname';

/** Whether a host leaves no need to look further. */
function isSure(host: Piece, path: Part): boolean {
  const { name, owner, tail } = host.part;
  const isBeside = name.lastIndexOf('.') === path.name.lastIndexOf('.');
  return hasDots(host) && (isPlain(host) ? isBeside : !host.value.includes('/') && (tail !== 'server' || owner !== ''));
}

/** A sensor writes some events in the direction of the answer, and the client is then their destination. */
const isAnswer = ([name, value]: Field): boolean =>
  value === 'to_client' ? name.endsWith('direction') : (value === '80' || value === '443') && name.endsWith('src_port');

const turned = ([name, value]: Field): Field => [
  name.replace(/(?<!flow\.)\b(?:src|dest)(?=_(?:ip|port)$)/, (end) => (end === 'src' ? 'dest' : 'src')),
  value,
];

function urlOf(value: string, path: string, rest: Rest): string {
  const [, given = rest.scheme, host, port = rest.port] = HOST.exec(value) ?? [];
  const scheme = given?.toLowerCase() ?? (port === '443' ? 'https' : port === '80' ? 'http' : undefined);
  const authority = !port || port === (scheme === 'https' ? '443' : '80') ? host : `${host}:${port}`;
  const query = rest.query && !path.includes('?') ? `?${rest.query.replace(/^\?/, '')}` : '';
  return `${scheme ? `${scheme}://` : ''}${authority}${path}${query}`;
}

/** Whether a value is a path, with or without its first slash, and not a URL, a host, a request line or a file on a disk. */
const isPath = (value: string): boolean =>
  value.startsWith('/') || !(UNSET.test(value) || /^[^/?]*(?:[:*\\]|\.[a-z]{2,63}\/|\.\d{1,3}\.\d{1,3}\/| \/)/i.test(value));

/** A quick check that every field passes whose name and value are those of a path. */
export const mayBePath = (name: string, value: string): boolean =>
  value.startsWith('/') ? partsNamed(name)[0]?.role === 'path' : isPathName(name) && isPath(value);

/** The fields of an event, or of an object in one of its arrays, among which the parts of a URL are looked for. */
export class UrlParts {
  private readonly byOwner = new Map<string, Pieces>();
  /** The host and the further parts that were named for the path `urlFrom[1]`. */
  private readonly named?: Rest & { hosts: string[] };

  /** `urlFrom` names the fields of the host, the path and any further parts, in lower case. */
  constructor(
    fields: Field[],
    private readonly urlFrom: string[],
  ) {
    for (const [name, value] of fields.some(isAnswer) ? fields.map(turned) : fields)
      for (const part of partsNamed(name)) if (!UNSET.test(value)) this.take(part, value);
    if (urlFrom.length === 0) return;
    const valueOf = (wanted: string): string => fields.find(([name]) => name.toLowerCase() === wanted)?.[1] ?? '';
    const [host = '', , ...others] = urlFrom.map(valueOf).map((value) => (UNSET.test(value) ? '' : withBrackets(value)));
    this.named = { hosts: [host, ...hostHeaders(host)].filter((one) => HOST.test(one)) };
    for (const value of others)
      if (value) this.named[SCHEME.test(value) ? 'scheme' : PORT.test(value) ? 'port' : 'query'] = value;
  }

  /** The URLs of which the field with this name and value is the path. */
  ofField(name: string, value: string): string[] {
    if (!isPath(value)) return [];
    const part = asPath(name);
    const { path: paths = NONE, query: [query] = NONE } = this.byOwner.get(part.owner) ?? {};
    const hasSlash = value.startsWith('/');
    if (!hasSlash && !this.isNamed(part) && (paths.length > 0 || this.hosts(part).some((host) => host.value === value)))
      return [];
    // Another field may have the same path with its query.
    const path = hasSlash ? (paths.find((other) => other.value.startsWith(`${value}?`))?.value ?? value) : `/${value}`;
    const urls = this.join(part, path, query?.value);
    // IIS writes a space as a plus sign.
    return part.tail.endsWith('stem') && path.includes('+')
      ? [...urls, ...this.join(part, path.replaceAll('+', '%20'), query?.value)]
      : urls;
  }

  /** The URLs of a request that stands in the field with this name. */
  ofRequest(name: string, { path, hosts }: Request): string[] {
    return this.join(asPath(name), path, undefined, hosts);
  }

  private isNamed({ name }: Part): boolean {
    return !!this.named && name.toLowerCase() === this.urlFrom[1];
  }

  /** Keeps a field if its value fits the part that its name suggests. */
  private take(part: Part, value: string): void {
    const { role, owner, tail, strayIn } = part;
    if (role === 'headers') {
      if (!value.startsWith('/'))
        for (const host of hostHeaders(value)) this.take({ ...part, role: 'host', tail: 'header' }, host);
    } else if (role === 'host' || role === 'address' || role === 'client') {
      const piece = { part, value: withBrackets(value) };
      // A URL stands for a host only if it has no path at all.
      if (!HOST.test(piece.value) || (tail.endsWith('url') && value.endsWith('/'))) return;
      this.keep(owner, role, piece);
      if (strayIn !== undefined && isName(piece)) this.keep(strayIn, 'stray', piece);
    } else if (role === 'path' ? value.startsWith('/') : role === 'query' || (role === 'port' ? PORT : SCHEME).test(value))
      this.keep(owner, role, { part, value });
  }

  private keep(owner: string, role: keyof Pieces, piece: Piece): void {
    const pieces = this.byOwner.get(owner) ?? {};
    this.byOwner.set(owner, pieces);
    if ((pieces[role] ??= []).length < MOST_PIECES) pieces[role].push(piece);
  }

  /** The pieces in this role that may belong to a path, the nearest first. It looks no further once one `isEnough`. */
  private near(path: Part, role: keyof Pieces, isEnough: (piece: Piece) => boolean = () => true): Piece[] {
    const found: Piece[] = [];
    for (const owner of path.owners) {
      for (const piece of this.byOwner.get(owner)?.[role] ?? NONE)
        if (piece.part.name !== path.name && (!piece.part.isClients || path.isClients)) found.push(piece);
      if (found.some(isEnough)) break;
    }
    return found;
  }

  /** The hosts that may have been asked for a path. Without a sure one, the server's address and any stray name count too. */
  private hosts(path: Part): Piece[] {
    const isClient = (host: Piece): boolean =>
      isPlain(host) && this.near(path, 'client').some(({ value }) => value === host.value);
    const named = this.near(path, 'host', (host) => isSure(host, path)).filter((host) => !isClient(host));
    const isSettled = named.some((host) => isSure(host, path));
    if (isSettled && named.length === 1) return named;
    const isHeader = (host: Piece): boolean => /^(?!.*forwarded)(?:.*header|httphost|url.)/.test(host.part.tail) && hasDots(host);
    const hasServer = named.some((host) => host.part.tail === 'server' && isName(host));
    const hosts = named.filter((host) => !isPlain(host) || !(named.some(isHeader) || (hasServer && !isName(host))));
    if (!isSettled) hosts.push(...this.near(path, 'address').slice(0, 1), ...this.near(path, 'stray'));
    return hosts.some(hasDots) ? hosts.filter(hasDots) : hosts;
  }

  /** `own` are the hosts that a request gives for itself. */
  private join(part: Part, path: string, query: string | undefined, own: string[] = []): string[] {
    // A forwarder may have added its peer's `port` outside the object that has the path.
    const ports = this.near(part, 'port')
      .filter(({ part: { name, tail } }) => tail !== 'port' || name.includes('.') === part.name.includes('.'))
      .sort((a, b) => a.part.rank - b.part.rank);
    const rest: Rest = { scheme: this.near(part, 'scheme')[0]?.value, port: ports[0]?.value, query };
    // A Host header has its port, whereas that of the connection may be a proxy's or a balancer's.
    const ofHeader = (): Rest => ({
      ...rest,
      port: ports.find((one) => one.part.rank === 0 || /^(?:80|443)$/.test(one.value))?.value,
    });
    const named = this.isNamed(part) ? this.named : undefined;
    const given = named?.hosts.length ? named.hosts : own.filter((host) => HOST.test(host));
    const urls =
      given.length > 0
        ? given
            .slice(0, MOST_PIECES)
            .map((host) => urlOf(host, path, { ...(given === named?.hosts ? rest : ofHeader()), ...named }))
        : this.hosts(part).map((host) => urlOf(host.value, path, /header|httphostname/.test(host.part.tail) ? ofHeader() : rest));
    return urls.length > 1 ? [...new Set(urls)].slice(0, MOST_PIECES) : urls;
  }
}
