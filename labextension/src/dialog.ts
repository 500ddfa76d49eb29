import { closeIcon } from '@jupyterlab/ui-components';

import { mount, type State } from '../../axon_nb/views/static/view.js';
import { post } from './api';
import { iconButton } from './icons';

/** Shows a view over the page. Lab's own dialog would take Enter and the arrow keys from it. */
export function showOver(label: string, state: State, onGo?: (state: State) => void): void {
  if (document.querySelector('.axon-dialog')) {
    return;
  }
  const dialog = document.body.appendChild(document.createElement('dialog'));
  dialog.className = 'axon-dialog jp-ThemedContainer';
  dialog.ariaLabel = label;
  dialog.dataset.view = state.view;
  dialog.dataset.lmSuppressShortcuts = 'true';
  const close = () => {
    dialog.close();
  };

  // What is typed before the view arrives lands here, and is handed on.
  const host = dialog.appendChild(document.createElement('div'));
  const early = Object.assign(document.createElement('input'), { type: 'search', placeholder: label });
  host.append(state.view === 'search' ? early : '');
  dialog.append(iconButton(closeIcon, 'Close (Esc)', close));

  const view = mount(host, {
    transport: post,
    state,
    onGo: next => {
      if (onGo) {
        close();
        onGo(next);
      }
      return !!onGo;
    }
  });
  dialog.onclick = ({ target }) => {
    if (target === dialog) {
      close();
    }
  };
  // A search field would spend the first Escape on clearing itself.
  dialog.onkeydown = ({ key, isComposing }) => {
    if (key === 'Escape' && !isComposing) {
      close();
    }
  };
  dialog.onclose = () => {
    view.dispose();
    dialog.remove();
  };
  dialog.showModal();
  void view.ready.then(() => {
    view.focus();
    const field = host.querySelector('input');
    if (field && early.value) {
      field.value = early.value;
      field.dispatchEvent(new Event('input', { bubbles: true }));
    }
  });
}
