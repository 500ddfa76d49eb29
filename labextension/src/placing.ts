/** Going to cells, and adding them. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import { PageConfig, URLExt } from '@jupyterlab/coreutils';
import type { NotebookPanel } from '@jupyterlab/notebook';

import { idOf } from './page';
import { read } from './reading';

// Notebook 7 has a browser tab for each notebook, and does not select the cell that its address names.
export const HAS_TABS = !!PageConfig.getOption('notebookPage');
const LINKED = new URLSearchParams(location.hash.slice(1)).get('cell-id');

async function select(panel: NotebookPanel, index: number): Promise<void> {
  panel.content.deselectAll();
  panel.content.activeCellIndex = index;
  await panel.content.scrollToItem(index, 'smart');
}

export async function jump(app: JupyterFrontEnd, current: NotebookPanel | null, path: string, cell: string) {
  if (HAS_TABS && current?.context.localPath !== path) {
    const page = URLExt.join(PageConfig.getBaseUrl(), 'notebooks', URLExt.encodeParts(path));
    window.open(`${page}#cell-id=${encodeURIComponent(cell)}`);
    return;
  }
  const panel =
    current?.context.localPath === path
      ? current
      : ((await app.commands.execute('docmanager:open', { path, factory: 'Notebook' })) as NotebookPanel);
  app.shell.activateById(panel.id);
  await reveal(panel, cell);
}

export async function followLink(panel: NotebookPanel): Promise<void> {
  if (HAS_TABS && LINKED) {
    await reveal(panel, LINKED);
  }
}

async function reveal(panel: NotebookPanel, cell: string): Promise<void> {
  await Promise.all([panel.context.ready, panel.revealed]);
  const index = panel.content.widgets.findIndex(widget => idOf(widget.model) === cell);
  if (index < 0) {
    throw new Error(`That cell is no longer in ${panel.context.localPath}.`);
  }
  await select(panel, index);
}

/** Adds a cell and puts the caret at its end. A notebook's first one comes with the cell that loads the magic. */
export async function insert(panel: NotebookPanel, index: number, source: string): Promise<void> {
  const { model } = panel.context;
  const loads = [...model.cells].some(cell => read(cell).line ?? /load_ext\s+axon_nb/.test(cell.sharedModel.source));
  const sources = loads ? [source] : ['%load_ext axon_nb', source];
  model.sharedModel.insertCells(
    index,
    sources.map(text => ({ cell_type: 'code', source: text, metadata: { trusted: true } }))
  );
  await select(panel, index + sources.length - 1);
  const cell = panel.content.activeCell;
  await cell?.ready;
  panel.content.mode = 'edit';
  cell?.editor?.focus();
  cell?.editor?.setCursorPosition({ line: 1, column: 0 });
}

/** Adds an `%%axon` cell below the selected one, on the thread and branch of the nearest one above. */
export function insertBelow(panel: NotebookPanel): Promise<void> {
  const index = panel.content.activeCellIndex + 1;
  const lines = panel.content.widgets.slice(0, index).map(cell => read(cell.model).line);
  const { thread, branch } = lines.filter(Boolean).at(-1) ?? {};
  return insert(panel, index, `%%axon${thread ? ` thread=${thread}` : ''}${branch ? ` branch=${branch}` : ''}\n`);
}
