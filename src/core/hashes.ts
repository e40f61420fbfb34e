export type HashType = 'md5' | 'sha1' | 'sha256';

const BY_LENGTH: Record<number, HashType> = { 32: 'md5', 40: 'sha1', 64: 'sha256' };

export function hashTypeOf(text: string): HashType | undefined {
  return /^[0-9a-f]+$/i.test(text) ? BY_LENGTH[text.length] : undefined;
}
