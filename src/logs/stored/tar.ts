// Walks a tar archive, with node-tar's readers of headers. Its parser pushes, and would lose what it holds when the stream fails.
import { Header } from 'tar/header';
import { Pax } from 'tar/pax';
import type { Bytes } from './bytes.js';
import { damaged } from './damage.js';
import type { Member } from './member.js';

const BLOCK_BYTES = 512;
const MAX_EXTENSION_BYTES = 4 * 2 ** 20;

/** What the headers before a member's own say of it. */
interface Extension {
  path?: string;
  linkpath?: string;
  size?: number;
  /** Whether the data begins with the map of a sparse file. */
  hasMap?: boolean;
}

function paxOf(text: string): Extension {
  const { path, linkpath, size } = Pax.parse(text);
  const sparse = (key: string): string | undefined => new RegExp(`^\\d+ GNU\\.sparse\\.${key}=(.*)`, 'm').exec(text)?.[1];
  const all: Extension = { path: sparse('name') ?? path, linkpath, size, hasMap: sparse('major') ? true : undefined };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined));
}

const untilNul = (text: string): string => text.split('\0', 1).join('');

/** The reader of each type of header that extends the next. */
const EXTENSIONS: Record<string, (text: string) => Extension> = {
  x: paxOf,
  X: paxOf,
  L: (text) => ({ path: untilNul(text) }),
  K: (text) => ({ linkpath: untilNul(text) }),
};

/** Links, devices, folders, pipes, and notes on the archive. A hard link's content came before, under another name. */
const WITHOUT_CONTENT = /[1-6gADIV]/;

/** The map is a count and that many pairs of numbers, each on a line, and is padded to whole blocks. */
async function skipSparseMap(input: Bytes): Promise<void> {
  let lines: number | undefined;
  do {
    const text = (await input.take(BLOCK_BYTES)).toString('latin1');
    lines = (lines ?? 1 + 2 * parseInt(text)) - (text.split('\n').length - 1);
  } while (lines > 0);
}

/** The holes of a sparse file are left out. They hold no line ends, so its lines keep their numbers. */
async function* contentOf(input: Bytes, end: number, { hasMap }: Extension): AsyncGenerator<Buffer> {
  try {
    if (hasMap) await skipSparseMap(input);
    yield* input.until(end);
  } catch (error) {
    throw damaged('tar archive', error);
  }
}

/** Reads on after the zeros that end an archive, since another may follow, and a checksum around it comes last. */
export async function* tarMembers(input: Bytes): AsyncGenerator<Member> {
  let [extension, isEnded]: [Extension, boolean] = [{}, false];
  try {
    for (;;) {
      if (isEnded) await input.skipZeros();
      if (isEnded && (await input.isAtEnd())) return;
      if (isEnded && (await input.ahead(BLOCK_BYTES)).length < BLOCK_BYTES) throw new Error('other bytes follow its end');
      const block = await input.take(BLOCK_BYTES);
      const [header, type] = [new Header(block), block.toString('latin1', 156, 157)];
      if (!header.cksumValid && !header.nullBlock)
        throw new Error(isEnded ? 'other bytes follow its end' : 'a header is damaged');
      if ((isEnded = header.nullBlock)) continue;
      // The map of a sparse file in GNU's old format goes on in further blocks.
      for (let goesOn = type === 'S' && block[482]; goesOn;) goesOn = (await input.take(BLOCK_BYTES))[504];
      const extend = EXTENSIONS[type];
      const {
        path = '',
        linkpath,
        size = 0,
      } = { path: header.path, linkpath: header.linkpath, size: header.size, ...(!extend && extension) };
      const [end, next] = [input.position + size, input.position + Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES];
      if (extend) {
        if (size > MAX_EXTENSION_BYTES) throw new Error('a header has more than 4 MB');
        extension = { ...extension, ...extend((await input.take(size)).toString()) };
      } else {
        const bytes = WITHOUT_CONTENT.test(type) || header.type === 'Directory' ? undefined : contentOf(input, end, extension);
        yield { path, bytes, link: type === '2' ? linkpath : undefined };
        extension = {};
      }
      for (const rest = input.until(next); !(await rest.next()).done;);
    }
  } catch (error) {
    throw damaged('tar archive', error);
  }
}
