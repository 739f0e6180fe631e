package crashfs

import (
	"errors"
	"io"
	"path"

	"github.com/sillage-io/sillage/storage"
)

// ReadFile returns a file's contents, from any file system.
func ReadFile(fsys storage.FS, name string) ([]byte, error) {
	file, err := fsys.Open(name, storage.Existing)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, capacityBytes))
	return data, errors.Join(err, file.Close())
}

// WriteFile replaces a file's contents, on any file system, making its folders first. It syncs nothing.
func WriteFile(fsys storage.FS, name string, data []byte) error {
	if err := fsys.MkdirAll(path.Dir(name)); err != nil {
		return err
	}
	file, err := fsys.Open(name, storage.Create)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, 0)
	return errors.Join(err, file.Truncate(int64(len(data))), file.Close())
}

// Files returns the contents of every file under dir by its path, for comparing in tests.
// A folder appears with a slash after its path.
func Files(fsys storage.FS, dir string) (map[string]string, error) {
	files := map[string]string{}
	var visit func(name string) error
	visit = func(name string) error {
		children, err := fsys.List(name)
		if err != nil {
			data, err := ReadFile(fsys, name)
			files[name] = string(data)
			return err
		}
		if name != dir {
			files[name+"/"] = ""
		}
		for _, child := range children {
			if err := visit(path.Join(name, child)); err != nil {
				return err
			}
		}
		return nil
	}
	return files, visit(dir)
}
