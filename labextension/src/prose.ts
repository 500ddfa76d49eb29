import { Compartment, type Extension, Prec } from '@codemirror/state';
import { Decoration, EditorView } from '@codemirror/view';
import type { CodeMirrorEditor, IEditorLanguageRegistry } from '@jupyterlab/codemirror';

import { magicAt } from './reading';

const slot = new Compartment();
const magic = Decoration.line({ class: 'axon-magic' });
const firstLine = EditorView.decorations.compute(['doc'], ({ doc }) => {
  const at = magicAt(doc.sliceString(0, 1000));
  return Decoration.set(at < 0 ? [] : magic.range(doc.lineAt(at).from));
});

/** Has an editor highlight and wrap its text as Markdown, or stop. The cell's own language is left alone. */
export async function setProse(editor: CodeMirrorEditor, languages: IEditorLanguageRegistry, on: () => boolean) {
  const markdown = (await languages.getLanguage('text/x-markdown'))?.support ?? [];
  if (editor.isDisposed) {
    return;
  }
  const extension: Extension = on() ? [Prec.high(markdown), EditorView.lineWrapping, firstLine] : [];
  if (slot.get(editor.state)) {
    editor.editor.dispatch({ effects: slot.reconfigure(extension) });
  } else {
    editor.injectExtension(slot.of(extension));
  }
}
