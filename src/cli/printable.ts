// Text from a log, a feed or a service must not move a terminal's cursor, set its title or reverse a line.

const harmless = (character: string): string => (/\s/.test(character) ? ' ' : '\ufffd');

/** Replaces control and text-direction characters, and keeps tabs and line endings. */
export function printableLines(text: string): string {
  return text.replace(/(?!\t|\r?\n)[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, harmless);
}

/** The same for text that must stay on one line, or in its column. */
export function printable(text: string): string {
  return printableLines(text.replace(/[\t\r\n]/g, ' '));
}

/** The same for a stream, which may be cut within a character. */
export async function* printableStream(parts: AsyncIterable<string | Buffer>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  for await (const part of parts) yield printableLines(decoder.decode(Buffer.from(part), { stream: true }));
  yield decoder.decode();
}
