// Tells from a field's name which part of a URL it holds, and whose. Letter case and punctuation do not count.
import { byName, plainName } from './fields.js';

const SERVER = 'destination|dest|dstendpoint|dst|server|target';

/** How the name of each part ends. */
const ENDINGS = {
  path: 'ur[il](?:stem|withargs|original|full)?|path(?:name|(?:and)?query)?|request|resource|target|endpoint|page|obj|arg',
  host: '(?:host|server|site|sni|(?:dns)?domain)(?:name|header)?|fqdn|authority|dest|destination|(?:dest|dst)name|serveraddress|(?:base)?url',
  headers: 'headers?|request',
  address: `(?:ip)?(?:${SERVER})(?:ip(?:v[46])?)?(?:addr|address)?|idresph`,
  client: '(?:src|source|client|remote)(?:ip|addr|address)',
  port: '(?:host)?port|dpt|idrespp',
  query: 'query(?:string)?|args',
  scheme: 'scheme|(?:application)?protocol|proto|service|app',
};

type Role = keyof typeof ENDINGS;

/** These words may stand before an ending. They say that the field is about the request or its server, and nothing more. */
const QUALIFIERS = `(?:${SERVER}|http|requested|requests?|req|headers?|ur[il]|web|virtual|forwarded|original|raw|full|tls|ssl|tcp|network){0,6}`;

const PATTERNS = Object.entries(ENDINGS).map(([role, ending]) => [role, new RegExp(`${QUALIFIERS}(?:${ending})$`)] as const);
const LAST_QUALIFIERS = new RegExp(`${QUALIFIERS}$`);

/** The words for which single letters stand, as in `dhost`, `vhost`, `X-Forwarded-Host` and W3C's `cs-uri`. */
const LETTERS: [RegExp, string][] = [
  [/(?<![a-z\d])d(?=[-_]?(?:host|port|ip))/gi, 'dest'],
  [/(?<![a-z\d])v(?=host)/gi, 'virtual'],
  [/(?<![a-z\d])(?:x|cs)(?=[-_(]|host|uri|forwarded|protocol)/gi, 'http'],
  [/(?<![a-z\d])s(?=[-_]?ip)/gi, 's-server'],
  // Elasticsearch puts each event under this key.
  [/\b_source\./, ''],
];

/** A longer name is read by its end. */
const MAX_NAME = 200;

/** The owners whose host, address and port are those of the asking side, unless their names say `request`. */
const CLIENT = /(?:client|src|source|remote|peer)$/;

/** The owners of paths that were not asked of the event's host. */
const OTHER_PATH = /refer|redirect|return|next|prev|parent|location|callback|response|icon|image|logo|rule|policy/;

/** The owners of hosts that were not asked. */
const OTHER_HOST = new RegExp(
  'refer|redirect|client|src|source|remote|peer|orig|from|send|mail|user|account|cookie|cert|dns|' +
    'agent|dev|dvc|observer|sensor|unit|local|log|proxy|computer|machine|^host$|^.?$',
);

/** The port of a URL goes before that of a connection's end, and that before one that may be anybody's. */
const PORT_RANKS = [/ur[il]|request|http/, /dest|dst|dpt|resp|target/, /server|host/, /^/];

export interface Part {
  name: string;
  role: Role;
  /** What the name says beyond its `tail`, as `download` in `DownloadServer`. The parts of one URL have the same owner. */
  owner: string;
  /** The qualifiers and the ending. */
  tail: string;
  /** For a path, the owners of the parts that may belong to it: its own, and then those of the JSON objects around it. */
  owners: string[];
  /** For a host that is not known to be another's, the owner of the object that has it. */
  strayIn?: string;
  /** Whether it is the client's own, as `ClientPort` is and `ClientRequestHost` is not. */
  isClients: boolean;
  /** Of several ports, the one with the lowest counts. */
  rank: number;
}

function partOf(name: string, keys: string[], role: Role, { 0: tail, input, index }: RegExpExecArray): Part {
  const owner = input.slice(0, index);
  const around = keys.map((_, up) => plainName(keys.slice(0, -1 - up).join('')).replace(LAST_QUALIFIERS, ''));
  const isRequest = /ur[il]|request|http/.test(tail) && !OTHER_PATH.test(owner);
  // W3C's names for the remote and the own server begin with letters that elsewhere stand for the source.
  const w3c = tail.startsWith('httpuri') ? [`${owner}r`, `${owner}s`] : [];
  return {
    ...{ name, role, owner, tail },
    owners: [...new Set([owner, ...(isRequest ? around : []), ...w3c])],
    strayIn: role === 'host' && !OTHER_HOST.test(owner) && !tail.endsWith('url') ? around[0] : undefined,
    isClients: CLIENT.test(owner) && !/^(?:request|http)./.test(tail),
    rank: PORT_RANKS.findIndex((words) => words.test(tail)),
  };
}

/** The parts that a field of this name may be. If it may be a path, that comes first. */
export const partsNamed = byName((name): Part[] => {
  const spelled = LETTERS.reduce((text, [letter, word]) => text.replace(letter, word), name.slice(-MAX_NAME));
  // In ECS `host.name` is the machine that wrote the event, Zeek's `_path` is the name of the log, and IIS numbers its sites.
  if (/\b(?:host\.name|_path|s[-_]?sitename)$/i.test(spelled)) return [];
  return PATTERNS.flatMap(([role, pattern]) => {
    const found = pattern.exec(plainName(spelled));
    return found ? partOf(name, spelled.split('.'), role as Role, found) : [];
  });
});

/** Whether a field of this name may hold a path that lacks its first slash. */
export const isPathName = byName((name) =>
  /(?:ur[il]|path|stem)$/.test(partsNamed(name).find(({ role }) => role === 'path')?.tail ?? ''),
);

/** A field as a path. A name that says nothing of one is read as if its last key were `request`. */
export function asPath(name: string): Part {
  const [part] = partsNamed(name);
  return part?.role === 'path' ? part : { ...asPath(`${name.slice(0, name.lastIndexOf('.') + 1)}request`), name };
}
